"""HTTP to servers: origins, requests, pools, sockets, TLS and the address guard."""
