import os


def limit(size: int) -> dict[str, str]:
    options = {"limit": f"{size}/3650d", "store": os.getenv("STORE"), "name": os.getenv(f"NAME_{size}")}
    return {name: value for name, value in options.items() if value}
