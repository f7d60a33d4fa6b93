"""What each command does, apart from its options, questions and printing."""
