"""Other products' protocols, translated onto the domain functions. They have no rules of their own."""
