lr: {_type: loguniform, _value: [0.001, 1]}
width: {_type: int_loguniform, _value: [4, 128]}
