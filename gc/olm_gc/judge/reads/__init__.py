"""What the judge reads: declarations, the evidence that answers them, and the rights that they take."""
