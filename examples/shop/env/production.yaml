users:
  storefront: {token: "${STOREFRONT_TOKEN}"}
  ops: {token: "${OPS_TOKEN}", roles: [manager]}
notify: {url: "${HOOK_URL}", secret: "${HOOK_SECRET}"}
