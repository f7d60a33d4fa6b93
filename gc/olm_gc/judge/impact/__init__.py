"""If these objects are deleted, what goes with them, and what speaks against that?"""
