"""Real servers and processes for the tests to drive. Only the model is scripted."""
