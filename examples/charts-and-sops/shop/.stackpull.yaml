after: [../cache]
