package webhook

import "strings"

func ecr() sender { return sender{routes: []string{"ecr"}, decode: decodeECR} }

// decodeECR reads an EventBridge event. A replica's event has the replica's
// account and region, which is where its workloads pull from.
func decodeECR(doc []byte) ([]event, error) {
	body, err := unmarshal[struct {
		DetailType      text `json:"detail-type"`
		Account, Region text
		Detail          struct {
			Result     text
			Action     text `json:"action-type"`
			Repository text `json:"repository-name"`
			Tag        text `json:"image-tag"`
			Digest     text `json:"image-digest"`
		}
	}](doc)
	detail := body.Detail
	switch {
	case err != nil:
		return nil, err
	case body.DetailType == "":
		return []event{missing("detail-type")}, nil
	case !body.DetailType.is("ECR Image Action", "ECR Replication Action"):
		return []event{notPush("detail-type", body.DetailType)}, nil
	case !detail.Action.is("PUSH", "REPLICATE"):
		return []event{notPush("detail.action-type", detail.Action)}, nil
	case !detail.Result.is("SUCCESS"):
		return []event{notPush("detail.result", detail.Result)}, nil
	case body.Account == "":
		return []event{missing("account")}, nil
	case body.Region == "":
		return []event{missing("region")}, nil
	}
	host := body.Account + ".dkr.ecr." + body.Region + "." + awsDomain(body.Region)
	return []event{pushAt(host, detail.Repository, detail.Tag, detail.Digest)}, nil
}

// awsDomain tells China and the European Sovereign Cloud from the other regions.
func awsDomain(region text) text {
	switch area, _, _ := strings.Cut(strings.ToLower(string(region)), "-"); area {
	case "cn":
		return "amazonaws.com.cn"
	case "eusc":
		return "amazonaws.eu"
	}
	return "amazonaws.com"
}
