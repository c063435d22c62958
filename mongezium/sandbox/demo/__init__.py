"""What `mongezium demo` plays with: a shop, a real worker process, and an audit of the topic."""
