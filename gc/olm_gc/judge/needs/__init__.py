"""What the judge needs as a whole: the lists to read, and the rights that they take."""
