"""The commands: options in, modules and callbacks handed to a Trainer. Not a public interface."""
