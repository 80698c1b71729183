"""The verbs, which `jaxrec` exports. The command line has the same ones."""

from jaxrec.runtime import devices

devices.prepare()
