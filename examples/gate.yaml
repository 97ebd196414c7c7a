# The cell of github-actions.yaml. It fails on nginx.yaml as that is written, until `lab advise`
# has been followed.
about: Roll the image that was just built out under load; no request may fail
server:
  manifests: nginx.yaml
  images: { nginx: "web:candidate" }
trigger: { kind: rolling-update }
expect: { kind: none }
runs: 3
