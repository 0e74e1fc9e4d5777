"""What notebooks use to gather, draw and judge runs, and the code that builds the book from them."""
