"""The plugin specs of flyteidl2 2.0, read from protobuf's JSON."""
