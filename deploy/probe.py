"""A health check for an image without curl: `python probe.py PORT PATH`.

It uses http.client, since urllib would send it to any proxy that Docker puts in the environment.
"""

import sys
from http.client import HTTPConnection, HTTPException

port, path = sys.argv[1:]
connection = HTTPConnection("127.0.0.1", int(port), timeout=5)
try:
    connection.request("GET", path)
    response = connection.getresponse()
    print(response.read().decode().strip())
except (OSError, HTTPException) as error:
    sys.exit(f"no answer on port {port}: {error}")
sys.exit(response.status != 200)
