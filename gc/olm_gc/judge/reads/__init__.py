"""How a rule or guard declares what it reads, and the evidence that answers it."""
