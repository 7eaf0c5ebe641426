"""HTTP to servers: origins, pools, TLS and the address guard. Only this folder uses aiohttp."""
