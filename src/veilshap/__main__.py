from veilshap.cli import main

main()
