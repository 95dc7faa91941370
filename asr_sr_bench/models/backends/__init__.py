"""The statistical parts of speaker models, which are fitted without gradient descent."""
