from jaxrec.cli import main

main()
