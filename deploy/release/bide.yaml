# Settings of the bide service. The keys are the flags of "bide serve --help".
# Name the zone of this machine ("bide zones" lists them), then run:
#   systemctl enable --now bide
# Every user can read this file, so tokens and passwords go in /etc/bide/environment.

# zone: DE
