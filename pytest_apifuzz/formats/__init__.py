"""Reading and writing what is stored: replay files, HAR, RESTler logs, traces and curl commands."""
