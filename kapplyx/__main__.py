from kapplyx.cli import main

main()
