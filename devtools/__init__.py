"""Local servers and the demo. This package lives in the checkout and is not in the wheel."""
