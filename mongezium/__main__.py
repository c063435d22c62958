from mongezium.cli import main

main()
