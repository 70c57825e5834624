"""The command line: one module a command. Each imports the pipeline only when it runs, so that help is instant."""
