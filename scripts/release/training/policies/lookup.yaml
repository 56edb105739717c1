# The application knows its customers.
identity:
  lookup: ${APPLICATION}/customer
rules:
  - limit: ["${LIMIT}/hour", 100000/month]
    tiers: {premium: 3x}
