"""Tables, figures and the methods text for a paper."""
