"""The typed records through which the packages meet. It imports none of them."""
