"""The linear mixed model with nested effects that lies under every built-in column model."""
