"""The built-in operators. They are defined exactly as a user's are."""
