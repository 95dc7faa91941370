"""Models as LightningModules, and corpora as DataModules."""
