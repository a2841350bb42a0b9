"""The interpreter's programs. The image's Python runs them by path, so they may import Jupyter, but not each other."""
