"""The Volcano batch scheduler."""
