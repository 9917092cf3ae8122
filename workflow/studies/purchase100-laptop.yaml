extends: default
title: A small MLP on Purchase100
data: {name: purchase100}
paper: purchase100-ii
