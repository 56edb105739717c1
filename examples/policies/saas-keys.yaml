# The SHA-256 of each key. These are of `demo-free` and `demo-premium`; make real ones with `weirgate key`.
- {sha256: e1f4fdb94683a17c8a5d9e6dc6cca27c4a2f827dbe26ede139c17a61127b1f4f, user: small-shop, tier: free, billing_day: 15}
- {sha256: 6472c4c1697ef39ff5c61da2c84c91b38244a3cb5e79b15f1110bf7f6bd574ae, user: big-shop, tier: premium, billing_day: 31}
