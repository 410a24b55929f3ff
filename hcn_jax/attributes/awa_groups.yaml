# AwA's attributes in the nine groups that Lampert suggested. 82 assignments agree with Atzmon and Chechik's LAGO
# (2018); those of smelly, newworld and oldworld are model-labelled. Not checked against the paper's supplement.
color: [black, white, blue, brown, gray, orange, red, yellow]
texture: [patches, spots, stripes, furry, hairless, toughskin]
shape: [big, small, bulbous, lean]
parts: [flippers, hands, hooves, pads, paws, longleg, longneck, tail, chewteeth, meatteeth, buckteeth, strainteeth,
        horns, claws, tusks, bipedal, quadrapedal]
activity: [flys, hops, swims, tunnels, walks, fast, slow, strong, weak, muscle]
behaviour: [active, inactive, nocturnal, hibernate, agility]
nutrition: [fish, meat, plankton, vegetation, insects, forager, grazer, hunter, scavenger, skimmer, stalker]
habitat: [newworld, oldworld, arctic, coastal, desert, bush, plains, forest, fields, jungle, mountains, ocean, ground,
          water, tree, cave]
character: [smelly, fierce, timid, smart, group, solitary, nestspot, domestic]
