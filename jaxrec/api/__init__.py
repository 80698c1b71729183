"""The verbs, which `jaxrec` exports. The command line has the same ones."""
