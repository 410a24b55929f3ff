# A model-labelled guess at aPY-25. The paper's main text gives only the three groups' names and the total.
shape: [2d boxy, 3d boxy, round, vert cyl, horiz cyl]
facial: [ear, snout, nose, mouth, hair, face, eye]
material: [skin, metal, plastic, wood, cloth, furry, glass, feather, wool, clear, shiny, vegetation, leather]
