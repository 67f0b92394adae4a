"""The models that the groups sedna.io and neptune.io share."""
