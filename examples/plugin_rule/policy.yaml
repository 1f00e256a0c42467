placement:
  plugins:
    - name: tiers
      version: 1
      package: deadreckon-tiers
      settings: {label: tier}
