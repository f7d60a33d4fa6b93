"""If these objects are deleted, what else is deleted with them, and what are the objections?"""
