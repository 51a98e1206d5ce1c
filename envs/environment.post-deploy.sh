#!/usr/bin/env bash
# Jobs must run the very inferlab that fingerprinted their code, so it is not installed here.
# Its folder goes last on the path, behind this environment's own packages.
set -euo pipefail
site_packages=$("$CONDA_PREFIX/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
echo 'import os, sys; sys.path.extend(filter(None, [os.environ.get("INFERLAB_PARENT")]))' >"$site_packages/inferlab.pth"
