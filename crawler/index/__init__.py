"""Talk to a package index. All outgoing HTTP is here."""
