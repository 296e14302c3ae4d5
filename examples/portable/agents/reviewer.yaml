description: Reviews a piece of work.
model: main
instructions: Review the work. Approve it only if you find nothing that must change.
temperature: 0
output: contracts/review.json
limits: {turns: 3}
