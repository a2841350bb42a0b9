"""Work inside a running workspace, done by asking the agent in its guest."""
