"""What a model knows of two ears, and the likelihood that it gives each direction."""
