"""One item's way: crafted, sent through a channel, and judged."""
