"""Pictures, and the offline page that shows them."""
