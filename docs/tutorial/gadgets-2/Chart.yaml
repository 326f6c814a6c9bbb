apiVersion: v2
name: gadgets
version: 2.0.0
