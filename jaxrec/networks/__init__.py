"""State encoders and heads: one code for the response model and the agents."""
