"""The ways in which a written text may have been said, and the choice among them that scoring rests on."""
